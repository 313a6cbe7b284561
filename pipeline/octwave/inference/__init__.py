"""From a network's input to predictions on the scan's own grid."""
