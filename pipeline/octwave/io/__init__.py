"""Files to `Scan`s, and results back onto the files' own grids."""

from octwave.io.dicom_results import write_dicom_seg, write_dicom_sr
from octwave.io.formats import is_scan_file, scan_stem
from octwave.io.guard import NotABScanError
from octwave.io.masks import read_mask
from octwave.io.scan import Eye, Scan, Spacing
from octwave.io.scans import find_scans, read_scan, read_scans
from octwave.io.writers import write_mask, write_probabilities

__all__ = [
    "Eye",
    "NotABScanError",
    "Scan",
    "Spacing",
    "find_scans",
    "is_scan_file",
    "read_mask",
    "read_scan",
    "read_scans",
    "scan_stem",
    "write_dicom_seg",
    "write_dicom_sr",
    "write_mask",
    "write_probabilities",
]
