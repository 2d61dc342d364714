"""The functions behind the public names; the command line is a thin layer over them."""
