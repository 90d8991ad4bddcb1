"""Builds Prime: each store and service once, from top to bottom, with what it needs as arguments.

Services are configured in the order in which they are added. Each reads its settings through a function, and so sees
a reload.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from functools import partial

from bridges.access import Access
from bridges.acp.service import EditorService
from bridges.acp.turn import EditorTurn
from bridges.activitypub.capability import ActivityPub
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.inbox import Inbox
from bridges.activitypub.posts import Posts
from bridges.activitypub.questions import Questions
from bridges.activitypub.service import Fediverse
from bridges.activitypub.settings import SECRET_PREFIX, ActivityPubSettings
from bridges.activitypub.store import FediverseStore
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.credentials import is_for_models, is_for_web, pools_in
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.authority.obeying import CommandRunner
from bridges.authority.unasked import reach
from bridges.browser.capability import Browser
from bridges.browser.sessions import Sessions
from bridges.changes.marks.mounts import MountedMarks
from bridges.changes.marks.service import Marks
from bridges.changes.marks.store import MarkStore
from bridges.changes.marks.upkeep import MarkUpkeep
from bridges.changes.service import Changes
from bridges.changes.store import store_path
from bridges.changes.voiding import Voiding
from bridges.chat.capability import Chat
from bridges.chat.service import ChatService
from bridges.dataspace.capability import Observing
from bridges.dataspace.service import DataspaceService
from bridges.delegate.capability import Delegate
from bridges.delegate.service import Helpers
from bridges.exports.service import ExportServer
from bridges.files.capability import Files
from bridges.files.service import FolderService, TopFolders
from bridges.fleet.capability import FleetFacts
from bridges.flow.capability import Trusted
from bridges.flow.service import Flow
from bridges.flow.store import FlowStore
from bridges.gateway.commands import ChatCommands
from bridges.gateway.notices import ChatNotices
from bridges.gateway.platform_pool import PlatformPool
from bridges.gateway.platforms import PLATFORMS
from bridges.gateway.service import Gateway
from bridges.gateway.store import ChatStore
from bridges.host.alerts import Alerts
from bridges.host.api import Operator
from bridges.host.delivery import ReplyChannel
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.operations import ATTACHMENT, CONVERSATION, CONVERSATION_SEARCH, DUTY_MEMORY, END_TURN, KAPNET, SEND
from bridges.host.paths import Home, Roots
from bridges.inbox.capability import Messaging
from bridges.inbox.service import OperatorInbox
from bridges.inbox.store import InboxStore
from bridges.kapnet.capability import Kapnet
from bridges.kapnet.service import KapnetService
from bridges.learning.labels import LessonLabels
from bridges.learning.service import Lessons
from bridges.learning.settings import Learning
from bridges.learning.turn_reports import TurnReports
from bridges.mcp.capability import Mcp
from bridges.mcp.service import McpServers
from bridges.memory.capability import Memory
from bridges.memory.service import MemoryService
from bridges.model.service import Models
from bridges.model.subscriptions import Subscriptions
from bridges.network.capability import Network
from bridges.network.service import ProxyService
from bridges.nostr.capability import Publish
from bridges.nostr.dms import DmSender
from bridges.nostr.operator_dms import CHANNEL, OperatorDms
from bridges.nostr.post_sources import PostSources
from bridges.nostr.profiles import Profiles
from bridges.nostr.service import NostrService
from bridges.objects.capability import Objects
from bridges.objects.service import ObjectClient
from bridges.ocapn.refs import Ref
from bridges.peers.gossip import GossipService
from bridges.peers.policy import PeerPolicy
from bridges.peers.queue import PeerQueue
from bridges.peers.service import PeerLinks
from bridges.peers.settings import PeerSettings
from bridges.review.capability import Proposing
from bridges.review.service import Reviewer
from bridges.rl.capability import Environment
from bridges.rl.service import Episodes
from bridges.run import Run
from bridges.schedule.capability import Scheduling
from bridges.schedule.store import JobStore
from bridges.search.capability import Search
from bridges.sessions import PastSessions
from bridges.shell import scripts
from bridges.shell.capability import Shell
from bridges.shell.homes import Homes
from bridges.shell.terminals import Terminals
from bridges.shell.toolchains import Toolchains
from bridges.shell.workbench import Workbench
from bridges.signals.capability import SendSignals
from bridges.skills.capability import OwnSkills, Skills
from bridges.skills.service import SkillLibrary
from bridges.skills.written import WrittenSkills
from bridges.todo.capability import Todo
from bridges.todo.store import TodoLists
from bridges.web.capability import Web
from bridges.web.downloads import Downloads
from bridges.web.service import WebCredentials
from bus.log import SignalLog
from identities.keystore import KeyStore
from identities.secrets import Mask
from identities.vault import Vault
from prime.authority.approvals import ApprovalService
from prime.authority.audit import AuditService
from prime.authority.grants import GrantService
from prime.authority.outcomes import Outcomes
from prime.authority.verdicts import Verdicts
from prime.backup.service import ScheduledBackups
from prime.broker.askers import StampedAskers
from prime.broker.files import FileExchange
from prime.broker.held_replies import HeldReplies
from prime.broker.privacy import Privacy
from prime.broker.questions import OpenQuestions
from prime.broker.replies import Replies
from prime.broker.requests import RequestTracker
from prime.broker.router import Router
from prime.control.server import ControlServer
from prime.dashboard.service import Dashboard
from prime.event_hooks.service import EventHooks
from prime.health.disks import Disks
from prime.health.upgrades import Upgrades
from prime.history.attachments import Attachments
from prime.history.recordings import Recordings
from prime.history.runs import Runs
from prime.history.sessions import SessionArchive
from prime.history.steps import Steps
from prime.history.tasks import TaskStore
from prime.history.traces import erase_traces
from prime.home.secrets import secret_store
from prime.home.setup import prime_key
from prime.home.skills import supplies_of
from prime.oversight.inspection import Inspector
from prime.oversight.morning import MorningMessage
from prime.oversight.quotes import ReportQuotes
from prime.oversight.reload import LiveSettings, Reloader
from prime.oversight.reports import FleetReports
from prime.oversight.service import Upkeep
from prime.oversight.status import StatusService
from prime.oversight.status_files import StatusFiles
from prime.runs.ask import Requests
from prime.runs.briefing import Briefings
from prime.runs.dispatch import Dispatcher
from prime.runs.helper import Helper
from prime.runs.jobs import JobService, job_served_by
from prime.runs.labelling import Labelling
from prime.runs.narration import Narrator
from prime.runs.notices import Notices
from prime.runs.orders import Orders
from prime.runs.orphans import Orphans
from prime.runs.progress import ProgressFeed
from prime.runs.readiness import Readiness
from prime.runs.replay import Replays
from prime.runs.scheduler import Scheduler
from prime.runs.tasks import TaskService
from prime.runs.waits import Waits
from prime.sandbox.programs import Programs
from prime.settings.folders import refused_folders, refused_toolchains
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.kapnetd import Kapnetd
from prime.supervision.member import Endpoint, Member
from prime.supervision.mode import Mode
from prime.supervision.rpc import Supervisord
from prime.supervision.services import Services
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.folder import Folder


@dataclass(frozen=True)
class Prime:
    """What `prime.main` needs of the assembled whole."""

    roots: Roots
    db: Database
    events: Events
    alerts: Alerts
    mask: Mask
    disks: Disks
    reloader: Reloader
    services: Services

    async def serve(self) -> None:
        await self.services.run(self.reloader.start)


# fmt: off
def wire(home: Home, loaded: Settings, mode: Mode, clock: Clock) -> Prime:
    settings, roots = LiveSettings(loaded), loaded.paths.under(home)
    shared, folders = Folder(roots.shared_rw, never_empty=True), TopFolders(roots)
    events, mask, key = Events(), Mask(), prime_key(roots)
    mask.learn([key.secret.hex()])
    vault = Vault(secret_store(roots), mask)
    supervisord = Supervisord(home.run)
    sandboxes = Programs([home.root, *astuple(roots)], enforced=mode.sandboxed)

    def local_time() -> datetime:
        return datetime.fromtimestamp(clock.now(), settings().zone)

    def options_of(soul: str) -> Json:
        return found.options if (found := settings().souls.get(soul)) else {}

    def skills_off(soul: str) -> list[str]:
        return found.skills_off if (found := settings().souls.get(soul)) else []

    # The stores, and the gate.
    db = Database(roots.database)
    signals, runs, recordings, alerts = SignalLog(db), Runs(db), Recordings(db), Alerts(db, clock, events)
    audit, approvals, queue = Audit(db, clock, mask), Approvals(db, clock), PeerQueue(db, clock)
    grants, steps = Grants(db, clock, audit), Steps(db)
    flow = Flow(FlowStore(db), clock, lambda soul: grants.scope(soul, Trusted.key), options_of)
    gate = Gate(grants, audit, approvals, mask, flow)
    services, endpoint = Services(alerts, mask), Endpoint()
    add, tasks = services.add, services.tasks

    # The folders, the keys, and the labels of what souls read.
    add(FolderService(lambda: settings().folders, lambda: refused_folders(home, settings()), folders, grants, alerts))
    marks = Marks(MarkStore(db), folders)
    add(MarkUpkeep(marks, home.cache / "homes", grants, audit, clock, lambda: runs.oldest_id() is not None))
    skills = SkillLibrary(roots, skills_off)
    written_skills = WrittenSkills(db, skills.own_names)
    labelling = add(Labelling(settings, clock, flow, flow.store, runs, signals, written_skills.labels))
    keys = add(Keyring(settings, KeyStore(roots.kapnet), alerts, mask))

    # Signals, and the way back of their replies.
    privacy = Privacy(db, events, alerts, signals, runs)
    channels: dict[str, ReplyChannel] = {}
    operator_inbox = add(OperatorInbox(settings, db, clock, events, alerts, mask, InboxStore(db), channels))
    task_store = TaskStore(db, signals, runs, approvals, flow.store)
    tracker = RequestTracker(settings, clock, signals, runs, approvals, task_store,
        HeldReplies(approvals, audit, mask, flow))
    attachments = add(Attachments(db, clock, mask, audit, Folder(home.run), flow))
    replies = add(Replies(db, signals, tracker, operator_inbox, channels))
    router = add(Router(settings, db, clock, events, alerts, mask, key, keys, signals, audit, grants, gate, privacy,
        queue, replies, tracker, flow.store))
    open_questions = add(OpenQuestions(settings, db, clock, events, signals, operator_inbox.store, replies, router,
        attachments))
    files = add(FileExchange(settings, roots, shared, db, clock, events, alerts, signals, router))

    # The souls' processes, and what holds them back.
    disks = add(Disks(settings, home, roots, tasks, events, alerts, grants, files))
    upgrades = add(Upgrades(home, alerts))

    def new_member(name: str, on_park: Callable[[str], None]) -> Member:
        return Member(name, on_park, settings, home, roots, mode, clock, tasks, events, alerts, keys, audit, gate,
            supervisord, endpoint, sandboxes.cgroup)

    fleet = add(Fleet(settings, mode, db, clock, tasks, events, alerts, mask, keys, router, new_member))

    # Models, runs and schedules.
    subscriptions = add(Subscriptions(clock, mask, vault.view(is_for_models), alerts))
    models = add(Models(settings, db, local_time, events, alerts, mask, grants, gate, subscriptions, clock))
    orders = Orders(settings, local_time, runs, steps, models, privacy, labelling)
    waits = add(Waits(settings, clock, events, alerts, mask, signals, runs, router, fleet, models))
    dispatcher = add(Dispatcher(settings, db, clock, tasks, events, alerts, mask, signals, runs, gate, router, tracker,
        fleet, disks, orders, waits, labelling))
    job_store, hosts_secrets = JobStore(db), vault.view(lambda name: is_for_web(name) or is_for_models(name))
    readiness = Readiness(settings, roots, db, skills, grants.scope, lambda: list(pools_in(hosts_secrets)))
    scheduler = add(Scheduler(settings, db, clock, tasks, events, alerts, signals, runs, grants, job_store, router,
        replies, fleet, disks, upgrades, readiness))

    # Agents that a soul starts: helpers, and episodes of training.
    def new_helper(program: str, run: Run, persona: str, history: Sequence[Json], gate: Gate) -> Helper:
        return Helper(program, run, persona, history, gate, settings, home, roots, mode, clock, supervisord, models,
            orders, sandboxes.cgroup)

    helpers = add(Helpers(lambda: settings().helpers, tasks, events, mask, grants, gate, fleet, models, new_helper))
    episodes = add(Episodes(lambda: settings().rl, settings, home, roots, folders, clock, events, mask, audit, grants,
        fleet, models, gate, new_helper))

    # What souls know and learn.
    def learning() -> Learning:
        return settings().learning

    dataspace = add(DataspaceService(settings, db, clock, events, grants, router, fleet, flow))
    lessons = add(Lessons(learning, settings, home, roots, clock, local_time, tasks, events, alerts, mask, dispatcher,
        partial(erase_traces, db, runs, recordings, steps), sandboxes))
    turns = add(TurnReports(learning, settings, roots, db, clock, events, alerts, mask, signals, lessons))
    lesson_labels, todos, askers = LessonLabels(db, flow), add(TodoLists(db, clock)), StampedAskers(settings, signals)
    memory = add(MemoryService(settings, roots, mask, grants, lessons, runs, db, clock))
    reviewer = add(Reviewer(learning, roots, clock, events, alerts, runs, grants, lessons, turns, helpers,
        lesson_labels))
    briefings = Briefings(settings, roots, marks, alerts, signals, runs, flow.store, clock, grants, models,
        dataspace, lessons, turns, skills, memory, attachments, todos, lesson_labels, askers)

    # Their commands: the proxy, the workbench and undo.
    web = add(WebCredentials(clock, vault.view(is_for_web)))
    proxies = add(ProxyService(home, db, clock, mask, audit, gate, web.credentials))
    skills.scaffolds = home.cache / "skill-paths"
    skills.supplies = lambda soul: supplies_of(settings(), soul, web.credentials.of(soul))
    toolchains = add(Toolchains(lambda: settings().shell, lambda: refused_toolchains(home, settings()), alerts))
    workbench = Workbench(lambda: settings().shell, folders,
        lambda soul: [*skills.mounts(soul), scripts.mount(roots.hermes_home(soul))], toolchains.folders, proxies,
        lambda soul: {**settings().zone_variable, **skills.supplies(soul).variables})
    homes = add(Homes(lambda: settings().shell, settings, home.cache / "homes"))
    changes = add(Changes(lambda: settings().changes, store_path(roots), folders, signals, grants, audit, marks))
    terminals = Terminals(sandboxes, workbench, homes, changes, mask)
    shell = Shell(terminals, grants, clock, mask, options_of, partial(job_served_by, signals))

    # MCP servers and remote objects.
    mcp = add(McpServers(lambda: settings().mcp, home, roots, db, clock, alerts, mask,
        vault.view(lambda name: settings().mcp.uses_secret(name)), audit, sandboxes, proxies, flow,
        MountedMarks(marks)))
    objects = add(ObjectClient(lambda: settings().objects, home, alerts, mask, grants))

    # Nostr, the braid and other Zoos.
    def peers() -> PeerSettings:
        return settings().peers

    nostr = add(NostrService(lambda: settings().nostr, settings, db, clock, events, alerts, key, keys, router, fleet,
        lambda: peers().npubs_by_nostr()))
    dms = add(DmSender(db, clock, events, mask, nostr))
    profiles = add(Profiles(settings, roots, events, mask, keys, fleet, nostr))
    post_sources = add(PostSources(folders, db, signals, approvals, gate, changes))
    kapnetd = Kapnetd(home, roots, clock, supervisord)
    kapnet = add(KapnetService(lambda: settings().kapnet, settings, roots, clock, events, alerts, mask, keys, gate,
        kapnetd.start))
    policy = add(PeerPolicy(peers, settings, db, clock, alerts, signals, audit, grants, queue, router, fleet,
        models))
    links = add(PeerLinks(peers, db, clock, events, alerts, key, queue.letters, fleet, nostr, kapnet, policy))
    add(GossipService(peers, clock, events, alerts, key, fleet, nostr, kapnet, links))

    # The fediverse.
    def activitypub() -> ActivityPubSettings:
        return settings().activitypub

    fediverse_store = FediverseStore(db)
    deliveries = Deliveries(db, clock, events, audit, fleet, fediverse_store)
    posts = Posts(activitypub, db, clock, mask, runs, audit, fediverse_store, deliveries)
    questions = Questions(settings, clock, events, mask, key, signals, grants, gate, router, fediverse_store)
    inbox = Inbox(activitypub, db, clock, audit, alerts, fediverse_store, deliveries, questions)
    fediverse = add(Fediverse(activitypub, settings, clock, events, alerts, vault.under(SECRET_PREFIX), gate,
        fediverse_store, posts, inbox, questions, deliveries, sandboxes))

    # What the operator orders: settings, grants, approvals, tasks and jobs.
    reloader = Reloader(settings, home, roots, alerts, router, vault, grants, events, services.all)
    grant_service = add(GrantService(settings, home, db, clock, grants, reloader.reload_settings))
    approval_service = add(ApprovalService(settings, db, clock, tasks, events, audit, approvals, grants, gate,
        Outcomes(db, alerts, approvals, grants, router), Verdicts(events, approvals, gate), fleet, post_sources,
        Voiding(changes, approvals, grants, shell.home_of), flow, grant_service))
    task_service = add(TaskService(db, events, signals, runs, task_store, tracker, router, replies, fleet, waits,
        dispatcher, ProgressFeed(events, gate, signals.requests), policy, approval_service.withdraw_for))
    add(Notices(events, alerts, signals, runs, router, fleet))
    add(Orphans(settings, signals, grants, task_service.fail))
    jobs = add(JobService(settings, db, clock, alerts, signals, runs, grants, replies, fleet, job_store, scheduler,
        task_service.cancel))
    requests = add(Requests(settings, grants, router, fleet, dispatcher, models, policy, events, replies, db, runs,
        task_store, task_service, open_questions, attachments))

    # What the operator sees, and the upkeep.
    audit_service = add(AuditService(roots, db, clock, alerts, key, audit))
    status_service = add(StatusService(settings, home, mode, clock, alerts, key, keys, signals, runs, fleet, dispatcher,
        models, scheduler, services.all))
    add(StatusFiles(settings, home, shared, events, privacy, router, fleet, status_service))
    add(Inspector(settings, roots, runs, audit, grants, gate, status_service))
    reports = FleetReports(settings, roots, mode, clock, mask, signals, fleet, privacy, status_service,
        grant_service, audit_service, labelling, job_store)
    add(Upkeep(settings, home, db, clock, events, alerts, signals, runs, approvals, supervisord, fleet, services.all))
    add(Replays(settings, events, mask, runs, recordings, fleet))  # After Upkeep: a recording is pruned with its run.
    add(ScheduledBackups(settings, home, clock, alerts, mask, fleet))

    # The ways in on this machine.
    add(ExportServer(lambda: settings().ocapn, settings, home, db, clock, alerts, mask, key, grants, gate, fleet,
        grant_service))
    control = add(ControlServer(home, roots, mask))
    add(Dashboard(settings, home, roots, db, clock, events, alerts, mask, status_service, control))

    # The operator in an editor or a chat.
    operator = Operator(requests, task_service, approval_service, lambda: approvals.in_state("pending"),
        status_service.snapshot)

    def new_editor_turn(soul: str, thread: str, editor: Ref) -> EditorTurn:
        return EditorTurn(soul, thread, editor, events, signals, approvals, dispatcher, operator,
            flow.seen_by(soul, thread))

    editors = add(EditorService(lambda: settings().acp, settings, home, tasks, runs, audit, new_editor_turn))
    chats = ChatStore(db, clock)
    platforms = PlatformPool(clock, tasks, events, alerts, mask, vault.under("gateway."), audit, sandboxes, fleet,
        chats)
    runner = CommandRunner(operator, approvals, events)
    commands = ChatCommands(settings, clock, mask, audit, approvals, operator, chats, platforms, runner)
    gateway = add(Gateway(lambda: settings().gateway, db, clock, tasks, events, mask, audit, chats, platforms,
        commands))
    add(MorningMessage(settings, db, clock, operator_inbox, lambda platform: bool(chats.pairs(platform))))

    # What carries alerts is configured first, so that it carries those that the others raise then.
    add(EventHooks(settings, home, roots, clock, tasks, events, alerts, mask, vault.under("env "), key, runs),
        first=True)
    add(ChatNotices(lambda: settings().gateway, db, events, approvals, chats, platforms, replies.place_of), first=True)
    operator_dms = add(OperatorDms(db, clock, events, audit, approvals, nostr, dms, operator, runner), first=True)
    messengers: dict[str, OperatorDms | ChatCommands] = {CHANNEL: operator_dms, **dict.fromkeys(PLATFORMS, commands)}
    add(Narrator(clock, tasks, events, signals.requests, task_store, fleet, replies, messengers))

    # The late bindings: each of these is needed by something that it depends on.
    control.add(reloader, *services.all)
    channels |= messengers
    endpoint.on_bus |= SEND.handler(router.send) | KAPNET.handler(kapnet.kapnet)
    endpoint.on_powerbox |= CONVERSATION.handler(briefings.conversation) | END_TURN.handler(briefings.end_turn)
    endpoint.on_powerbox |= CONVERSATION_SEARCH.handler(briefings.conversation_search)
    endpoint.on_powerbox |= ATTACHMENT.handler(attachments.read) | DUTY_MEMORY.handler(labelling.duty_memory)
    labelling.of_briefings, written_skills.on_raise = briefings.certain_labels, dispatcher.label_run_of
    dataspace.publishers += [scheduler, editors, fediverse, gateway, memory, briefings, skills, turns]

    # The capabilities.
    soul_files = Files(folders, mask, changes.write, marks)
    gate.add(
        Access(grants, clock, askers, folders, web.credentials, flow.store),
        ActivityPub(fediverse),
        Browser(Sessions(sandboxes, proxies)),
        Chat(ChatService(settings, clock, key, grants, router, fleet, models, task_service, events, signals, flow)),
        Delegate(helpers),
        Environment(episodes),
        soul_files,
        FleetFacts(reports, ReportQuotes(settings, runs, privacy, labelling)),
        Kapnet(kapnet),
        Mcp(mcp),
        Memory(memory, partial(reach, grants), askers),
        Messaging(operator_inbox, replies.place_of, router, folders, grants, marks),
        models.capability,
        Network(proxies.passes, mask),
        Objects(objects),
        Observing(dataspace, partial(reach, grants)),
        OwnSkills(skills, written_skills),
        PastSessions(SessionArchive(roots.database, lambda: settings().zone), askers, flow.store.labels),
        Proposing(reviewer, memory),
        Publish(nostr, profiles, dms, post_sources),
        shell,
        Search(lambda: settings().search, web.credentials, flow),
        Scheduling(jobs, job_store, clock, flow),
        SendSignals(router, grants),
        Skills(skills, written_skills, flow),
        Todo(todos),
        Trusted(),
        Web(web.credentials, mask, sandboxes, Downloads(gate, soul_files.save), flow),
    )
    gate.add_unwired(db=db, clock=clock, mask=mask, grants=grants, audit=audit, folders=folders,
        credentials=web.credentials, sandboxes=sandboxes)
    return Prime(roots, db, events, alerts, mask, disks, reloader, services)
