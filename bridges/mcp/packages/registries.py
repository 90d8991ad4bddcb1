"""Asks npm and uv which registries the operator's settings name.

Their files may hold tokens, so they are shown only to an offline sandbox in which no package's code runs.
"""

import configparser
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bridges.host.sandboxes import Program, Sandboxes
from bridges.mcp.packages.commands import INDEX_OPTIONS, Launch
from bridges.mcp.packages.toolchains import Toolchain, showing
from zoolib.errors import ZooError
from zoolib.text import one_line

ASK_SECONDS = 60
_NPM_PRECAUTIONS = ("ignore-scripts", "before", "min-release-age")
_UNSET = ("null", "false")
_UV_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")


@dataclass(frozen=True)
class Registries:
    urls: list[str]  # Without passwords, like all that a download is given.
    environment: dict[str, str]  # Tells a download of them.


@dataclass(frozen=True)
class OperatorSettings:
    sandboxes: Sandboxes
    toolchain: Toolchain
    launch: Launch
    variables: Mapping[str, str]  # The operator's, and then the server's.

    async def registries(self) -> Registries:
        return await (self._of_npm() if self.launch.manager == "npm" else self._of_uv())

    async def _of_npm(self) -> Registries:
        own = {name.lower(): value for name, value in self.variables.items() if name.lower().startswith("npm_config_")}
        user = Path(own.get("npm_config_userconfig") or Path.home() / ".npmrc")
        files = [user, self.toolchain.runtime.parent.parent / "etc/npmrc", Path("/etc/npmrc")]
        own |= {"npm_config_userconfig": str(user), "npm_config_cache": "/tmp/npm"}
        # As JSON, npm would leave out a registry whose URL holds a password.
        listing = ["config", "list", "--long", "--json=false", "--loglevel=error", *self._index_options]
        settings = dict(re.findall(r'^([^;\s]+) = "?(.*?)"?$', await self._ask(listing, files, own), re.MULTILINE))
        urls = {key: _bare(url) for key, url in settings.items() if re.fullmatch(r"(@.+:)?registry", key)}
        if "registry" not in urls:
            raise ZooError("npm's settings name no registry")
        kept = urls | {key: settings[key] for key in _NPM_PRECAUTIONS if settings.get(key, "null") not in _UNSET}
        scopes = [package.partition("/")[0] for package in self.launch.packages]
        first = [urls.get(f"{scope}:registry", urls["registry"]) for scope in scopes]
        return Registries([*first, *urls.values()], {f"npm_config_{key}": value for key, value in kept.items()})

    async def _of_uv(self) -> Registries:
        """Give uv's indexes. If its settings name none, pip's count."""
        own = {name: value for name, value in self.variables.items() if name in (*_UV_INDEXES, "UV_CONFIG_FILE")}
        files = [self._config_home / "uv/uv.toml", Path("/etc/uv/uv.toml"), Path("/etc/xdg/uv/uv.toml")]
        files += [Path(own["UV_CONFIG_FILE"])] if "UV_CONFIG_FILE" in own else []
        own["XDG_CONFIG_HOME"] = str(self._config_home)
        urls = await self._indexes(self._index_options, files, own)
        if (of_pip := self._of_pip()) and urls == await self._indexes([], [], {}):
            urls = [of_pip.get("index-url") or urls[0], *of_pip.get("extra-index-url", "").split()]
        default, *others = [_bare(urls[0]), *(_bare(url) for url in urls[1:] if url.startswith("http"))]
        cutoff = {name: value for name, value in self.variables.items() if name in ("UV_EXCLUDE_NEWER", "UV_PYTHON")}
        return Registries([default, *others], {"UV_DEFAULT_INDEX": default, "UV_INDEX": " ".join(others), **cutoff})

    async def _indexes(self, options: list[str], files: list[Path], variables: dict[str, str]) -> list[str]:
        """Have uv print its indexes, the default first, above an empty list of requirements."""
        command = ["pip", "compile", "-", "--emit-index-url", "--no-header", "--offline", "--python", sys.executable]
        said = await self._ask([*command, *options], files, variables)
        if not (urls := re.findall(r"^--(?:extra-)?index-url (\S+)", said, re.MULTILINE)):
            raise ZooError("uv's settings name no index")
        return urls

    def _of_pip(self) -> dict[str, str]:
        files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", Path.home() / ".pip/pip.conf"]
        files += [self._config_home / "pip/pip.conf", self.variables.get("PIP_CONFIG_FILE", "")]
        parser = configparser.RawConfigParser()
        try:
            parser.read(map(str, files), encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            raise ZooError(f"pip's settings cannot be read: {one_line(str(error).splitlines()[0])}") from None
        pairs = [pair for name in ("global", "install") if name in parser for pair in parser[name].items()]
        pairs += [(name[4:].lower(), value) for name, value in self.variables.items() if name.startswith("PIP_")]
        return {key.replace("_", "-"): value for key, value in pairs if key.endswith(("index-url", "index_url"))}

    @property
    def _config_home(self) -> Path:
        return Path(self.variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")

    @property
    def _index_options(self) -> list[str]:
        return [word for option in self.launch.options if option[0] in INDEX_OPTIONS for word in option]

    async def _ask(self, words: list[str], files: list[Path], variables: dict[str, str]) -> str:
        program = self.toolchain.added_to(Program([*self.toolchain.manager, *words], showing(files), variables))
        asked = await self.sandboxes.run(program, ASK_SECONDS, keep=200_000)
        if asked.status != 0:
            raise ZooError(f"{self.launch.manager}'s settings cannot be read: {one_line(asked.output)}")
        return asked.output


def _bare(url: str) -> str:
    """Take the name and password out of a registry's URL. People leave signs like `[` and `#` in them unquoted."""
    if not (parts := re.fullmatch(r"(https?://)(?:[^/\s]*@)?([^/\s@]+(?:/\S*)?)", url)):
        raise ZooError(f"the registry {one_line(url.rpartition('@')[2], 100)} is no http or https URL")
    return parts[1] + parts[2]
