"""The HTML report: one page that needs no other file and no network."""

from nnhal.client.vts.reports.html.page import html_of

__all__ = ["html_of"]
