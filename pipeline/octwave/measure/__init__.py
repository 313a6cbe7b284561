"""From masks to areas, volumes, the ETDRS grid and change between visits."""
