"""`[acp]`: the souls that an editor may talk to. Nothing listens until `zoo acp` is run."""

from typing import Annotated

from pydantic import AfterValidator

from bridges.host.table import Table


class AcpSettings(Table):
    souls: list[Annotated[str, AfterValidator(str.lower)]] = ["*"]
