"""Directives whose content is known only once every page has been read."""
