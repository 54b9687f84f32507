"""Text in the formats that people keep it in, read as documents. See docs/text.md."""

from nextword.text.documents.reader import Document, Passages, Reader, Source, read_prose
from nextword.text.documents.wrapping import Unwrap

__all__ = ["Document", "Passages", "Reader", "Source", "Unwrap", "read_prose"]
