"""Finds the labels of the free text in the `fleet` capability's reports. Text that was withheld bears none."""

from dataclasses import dataclass

from bridges.fleet.api import Activity, DeadLetter, Denial, FleetStatus, Mail, Security
from bridges.fleet.capability import Quotes
from bridges.host.api import Config
from bridges.peers.envelope import peer_of
from bus.labels import NONE, Labels, joined, private
from prime.broker.privacy import WITHHELD, Privacy
from prime.history.runs import Runs
from prime.runs.labelling import Labelling
from prime.settings.schema import Settings


@dataclass(eq=False)
class ReportQuotes(Quotes):
    settings: Config[Settings]
    runs: Runs
    privacy: Privacy
    labelling: Labelling

    def in_status(self, status: FleetStatus) -> Labels:
        failed = (soul["name"] for soul in status["souls"] if _is_shown(soul["last_error"], "runs"))
        errors = (self.labelling.of_run(soul, last["id"]) for soul in failed if (last := self.runs.last(soul)))
        return joined(errors) | self.privacy.labels_of(status["alerts"])

    def in_activity(self, activity: Activity) -> Labels:
        shown = (failure for failure in activity["failures"] if _is_shown(failure["error"], "runs"))
        errors = (self.labelling.of_run(failure["soul"], failure["run"]) for failure in shown)
        return joined(errors) | self.privacy.labels_of(activity["alerts"])

    def in_mail(self, reader: str, mail: Mail) -> Labels:
        shown = (letter for letter in mail["dead"] if _is_shown(letter["reason"], "signals --dead"))
        return joined(self._of_letter(reader, letter) for letter in shown)

    def in_security(self, reader: str, security: Security) -> Labels:
        shown = (denial for denial in security["use"]["denials"] if _is_shown(denial["detail"], "audit"))
        names_files = security["secrets"]["found"] or security["secrets"]["some_missed"]
        paths = private("the names of shared files") if names_files else NONE
        return joined(self._of_denial(reader, denial) for denial in shown) | paths

    def _of_letter(self, reader: str, letter: DeadLetter) -> Labels:
        if peer := peer_of(letter["to"]):  # It may have given the reason.
            return self.labelling.flow.words_of(reader, f"@{peer}")
        return self.labelling.of_letter(letter["to"], letter["id"])

    def _of_denial(self, reader: str, denial: Denial) -> Labels:
        """Give the labels of a denial's detail, which quotes the arguments of whoever was denied."""
        if denial["soul"] not in self.settings().souls:
            return self.labelling.flow.words_of(reader, denial["soul"])
        return self.labelling.of_calls(denial["soul"], denial["run"]) if denial["run"] else NONE


def _is_shown(text: str | None, command: str) -> bool:
    return bool(text) and text != WITHHELD.format(command)
