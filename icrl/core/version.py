"""The package's version, which `setup.cfg` reads too."""

VERSION = "0.1.0"
