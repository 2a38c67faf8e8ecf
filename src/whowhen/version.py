"""The release number, and what identifies the files of earlier releases."""

VERSION = "0.3.0"
EARLIER_COMPACTS = {
    "e7a962867498f19fa8ef1d9d3cfae16569b9929a6fda8308bac82125668cca19",
    "0a25750a815635b2b9e856c43965a78e878b2af6be0e284989dcc2cc7ab79160",
}
"""The SHA-256 of each earlier compact. What users fitted to one is left out with a warning, not refused."""
