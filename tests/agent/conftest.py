from support.web import mirror

__all__ = ["mirror"]
