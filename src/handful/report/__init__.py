"""Writers: the manifest, the contact sheet and the HTML page."""
