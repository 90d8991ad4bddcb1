"""`[acp]`: the souls that an editor may talk to. Nothing listens until `zoo acp` is run."""

from typing import Annotated

from pydantic import AfterValidator

from prime.settings.base import Section


class AcpSettings(Section):
    table = "acp"

    souls: list[Annotated[str, AfterValidator(str.lower)]] = ["*"]
