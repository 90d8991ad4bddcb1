"""Declares `[search]`: the service that answers `web_search`."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from bridges.host.table import Table, check_http_url


class SearchSettings(Table):
    provider: Literal["ddgs", "searxng", "brave-free", "tavily"] = "ddgs"  # Hermes' names.
    url: str = ""  # In place of the provider's own address.

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if url and (urlsplit(check_http_url(url)).query or "#" in url):
            raise ValueError("expected the service's address with no query, such as http://127.0.0.1:8080")
        return url

    @model_validator(mode="after")
    def _check_instance(self) -> Self:
        if self.provider == "searxng" and not self.url:
            raise ValueError("searxng needs your instance's address; first run: zoo config set search.url URL")
        return self
