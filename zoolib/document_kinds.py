"""Tells a document by its bytes, without parsing it."""


def sniffed_suffix(untrusted: bytes) -> str:
    """Name the kind of document that some bytes start like, or give "". The reader tells Office's kinds apart."""
    if untrusted[:1024].lstrip().startswith(b"%PDF-"):
        return ".pdf"
    return ".docx" if untrusted.startswith(b"PK\3\4") and b"[Content_Types].xml" in untrusted else ""
