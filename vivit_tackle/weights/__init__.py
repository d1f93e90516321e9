"""Where models come from and are kept: other people's formats, downloads and our own folders."""
