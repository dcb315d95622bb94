import pytest

from hacore.config.folder import MAX_FILES, is_config_file, read_files
from hacore.config.mistakes import InvalidConfig
from hacore.config.model import Check, Config, Ip, Ocf, Overcommit, SystemdUnit
from hacore.config.reader import parse
from hacore.config.syntax.document import MAX_BYTES
from hacore.host.files import DiskFiles
from tests.unit.hacore.config.configs import (
    EXAMPLE,
    config_of,
    mistakes_of,
    only_mistake,
    pin,
    process,
    rule,
    warnings_of,
)


def resource(kind, keys, name="r"):
    return f'[resources.{name}]\ntype = "{kind}"\n{keys}\n'


def test_an_empty_file_is_all_defaults():
    assert config_of("") == Config()


def test_values_take_the_form_that_the_model_holds():
    config = config_of(
        "[cluster]\novercommit = { cpu = 2, memory = inf }\n"
        + resource("systemd", 'unit = "php8.2-fpm"\nmemory = "1G"', "a")
        + resource("ip", 'address = "2001:DB8:0::10/64"', "b")
        + resource("ocf", 'agent = "ocf:heartbeat:Dummy"\nparams = { on = true, port = 80, ratio = 0.5 }', "c")
        + pin("p", "a", ["n1", "n2"])
    )
    assert [each.run for each in config.resources.values()] == [
        SystemdUnit("php8.2-fpm.service"),
        Ip("2001:db8::10/64"),
        Ocf("heartbeat:Dummy", {"on": "true", "port": "80", "ratio": "0.5"}),
    ]
    assert config.resources["a"].memory == 2**30
    assert config.cluster.overcommit == Overcommit(2.0, None)
    assert config.rules["p"].nodes == {"n1": 0, "n2": 0}


def test_a_check_with_a_test_is_quicker_than_the_monitor():
    resources = config_of(process("a", 'check.tcp = "[::1]:80"') + process("b", "check.failures = 1")).resources
    assert resources["a"].check == Check(tcp="[::1]:80", interval=2, timeout=2, failures=3)
    assert resources["b"].check == Check(interval=10, timeout=20, failures=1)


def test_a_mistake_is_one_line_with_file_line_key_and_fix():
    mistake = only_mistake(process("web", "max_restrat = 2"))
    assert str(mistake) == 'cluster.toml:4: resources.web.max_restrat: unknown key; did you mean "max_restart"?'


def test_every_mistake_is_reported_at_once_in_the_order_of_the_files():
    mistakes = mistakes_of(
        {
            "cluster.d/more.toml": rule("s", "stack", ["web", "dbb"]) + process("web"),
            "cluster.toml": "[cluster]\nlock_timeout = true\n"
            + process("web", 'cpu = -1\nrequires = [\n  "db",\n  "nope",\n]')
            + '[resources.db]\ntype = "systemd"\n',
        }
    )
    assert [(each.file, each.line, each.key) for each in mistakes] == [
        ("cluster.toml", 2, "cluster.lock_timeout"),
        ("cluster.toml", 6, "resources.web.cpu"),
        ("cluster.toml", 9, "resources.web.requires[1]"),
        ("cluster.toml", 11, "resources.db.unit"),
        ("cluster.d/more.toml", 3, "rules.s.resources[1]"),
        ("cluster.d/more.toml", 5, "resources.web"),
    ]
    assert "also defined at cluster.toml:3" in mistakes[-1].message


def test_a_syntax_error_hides_no_other_mistake_and_causes_none():
    text = (
        process("a", "stop_timeout = 5s")
        + process("b", 'requires = ["a"]\nfailbak = true')
        + process("c", 'after = ["a",')
        + process("d", 'user = "x')
    )
    mistakes = mistakes_of(text)
    assert [each.line for each in mistakes] == [4, 9, 14, 17]
    assert 'write "5s"' in mistakes[0].fix


def test_the_references_of_a_resource_that_cannot_be_built_are_checked_too():
    text = resource("systemd", 'requires = ["b"]', "a") + rule("r", "node-affinity", "c", 'nodes = ["n"]')
    keys = [each.key for each in mistakes_of(text)]
    assert keys == ["resources.a.unit", "resources.a.requires[0]", "rules.r.strict", "rules.r.resources[0]"]


FENCE = '[nodes.n]\nfence.agent = "fence_x"\n'
NODE_RULE = process("a") + '[rules.r]\ntype = "node-affinity"\nresources = ["a"]\n'


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        (process("vm:100"), "resources.vm:100", 'write [resources."vm:100"]'),
        (process("web.example.org"), "resources.web.example.org", 'write resources."web.example.org"'),
        ('[nodes.n]\nlabels = { example.org = "" }', "nodes.n.labels.example.org", "needs quotes"),
        ('[nodes.n]\nlabels = { role/db = "" }', "labels", 'write "role/db"'),
        (NODE_RULE + "strict = true\nnodes = { a.lan = 1 }", "rules.r.nodes.a.lan", "needs quotes"),
        (process('"a b"'), 'resources."a b"', "not a name"),
        (process("a") + process("a"), "resources.a", "defined twice"),
        ("[resource.a]", "resource", 'did you mean "resources"?'),
        ("[[resources]]", "resources", "single brackets"),
        ('lock_timeout = "8s"', "lock_timeout", "under [cluster]"),
        ("[store]", "store", "node.toml"),
        ('[cluster]\nlock_timeout = "8ms"', "cluster.lock_timeout", "too short"),
        ('[cluster]\nscheduler = "Static"', "cluster.scheduler", 'did you mean "static"?'),
        ("[cluster]\novercommit.cpu = nan", "cluster.overcommit.cpu", "not a number"),
        ("[cluster]\nmax_migrations = 0", "cluster.max_migrations", "1 or more"),
        ('[cluster]\nmanagers = "a in b"', "cluster.managers", "cannot be read"),
        ("[cluster]\nrebalance_on_start = True", "rebalance_on_start", "lower case"),
        ("[cluster]\nscheduler = \u201cbasic\u201d", "scheduler", "U+201C"),
        ("# a\r[cluster]\r", "", "line ends"),
        ("```toml\n", "", "Markdown"),
        (process("a", 'priority = "6"'), "resources.a.priority", "like 6, without quotes"),
        ("[resources.a]", "resources.a.type", 'add type = "process" or'),
        (resource("systemd", 'unti = "x"'), "resources.r.unti", 'did you mean "unit"?'),
        (resource("sytemd", 'unit = "x"'), "resources.r.type", 'did you mean "systemd"?'),
        (process("a", 'unit = "x"'), "resources.a.unit", 'belongs to type "systemd"'),
        (process("a", "priority = true"), "resources.a.priority", "not a whole number"),
        (process("a", "cpu = inf"), "resources.a.cpu", "out of range"),
        (process("a", 'failback = "no"'), "resources.a.failback", "true or false"),
        (process("a", "start_timeout = 0"), "resources.a.start_timeout", "too short"),
        (process("a", 'directory = "srv"'), "resources.a.directory", "absolute"),
        (process("a", 'env = { "A=B" = "c" }'), 'resources.a.env."A=B"', "variable"),
        (process("a", 'env = { A = "\\u0000" }'), "resources.a.env.A", "NUL"),
        (process("a", 'requires = ["a"]'), "resources.a.requires[0]", "itself"),
        (process("a", 'after = "b"'), "resources.a.after", "not a list"),
        (process("a", 'check.http = "localhost/health"'), "resources.a.check.http", "not a URL"),
        (process("a", 'check.tcp = "::1:80"'), "resources.a.check.tcp", "HOST:PORT"),
        (process("a", 'check = { tcp = "h:1", command = ["x"] }'), "resources.a.check.command", "one test"),
        (resource("process", 'command = "sleep 5"'), "resources.r.command", 'write ["sleep", "5"]'),
        (resource("process", "command = []"), "resources.r.command", "empty"),
        (resource("systemd", 'unit = "a b"'), "resources.r.unit", "not a unit"),
        (resource("systemd", 'unit = "nginx.servcie"'), "resources.r.unit", '"nginx.service"'),
        (resource("systemd", 'unit = "getty@.service"'), "resources.r.unit", "template"),
        (resource("systemd", 'unit = "halrm"'), "resources.r.unit", "part of hacrm"),
        (resource("ip", 'address = "192.0.2.300/24"'), "resources.r.address", "not an address"),
        (resource("ip", 'address = "192.0.2.10"'), "resources.r.address", '"192.0.2.10/24"'),
        (resource("ip", 'address = "192.0.2.255/24"'), "resources.r.address", "cannot be a host's"),
        (resource("ocf", 'agent = "../../bin:sh"'), "resources.r.agent", "PROVIDER:TYPE"),
        (resource("vm", 'domain = "--all"'), "resources.r.domain", "domain"),
        (resource("vm", 'domain = "a"\nxml = "/etc/a.xml"'), "resources.r.xml", "definition itself"),
        (resource("vm", 'domain = "a"\nxml = "<domain><name>b</name></domain>"'), "resources.r.xml", "same as domain"),
        (resource("vm", 'domain = "a"\ndestination_uri = "qemu://b/x"'), "resources.r.destination_uri", "{{node}}"),
        (FENCE + 'fence.params.action = "on"', "nodes.n.fence.params.action", "remove it"),
        (FENCE + 'fence.params.ip = "a\\naction=on"', "nodes.n.fence.params.ip", "line break"),
        (NODE_RULE + 'nodes = ["n"]', "rules.r.strict", "missing"),
        (NODE_RULE + "strict = true", "rules.r.nodes", "or a selector"),
        (NODE_RULE + 'strict = true\nnodes = ["n"]\nselector = "a"', "rules.r.selector", "keep one"),
        (process("a") + rule("r", "stack", "aa"), "rules.r.resources[1]", "twice"),
        (process("a") + rule("r", "stack", "ab", "enabled = false"), "rules.r.resources[1]", "no resource"),
    ],
)
def test_one_slip_is_one_mistake(text, key, words):
    mistake = only_mistake(text)
    assert mistake.key == key
    assert words in str(mistake)
    assert mistake.line


@pytest.mark.parametrize(
    "text",
    [
        FENCE + 'fence.params.password = "hunter2"',
        FENCE + 'fence.secrets.password = "hunter2"',
        FENCE + "fence.params.password = hunter2",
        FENCE + "fence.secrets.password = 'hunter2",
        process("a", 'check.http = "http://me:hunter2@localhost/"'),
    ],
)
def test_a_secret_is_refused_without_being_repeated(text):
    assert "hunter2" not in str(only_mistake(text))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("ip", 'address = "2001:db8::1/64"'), ("ip", 'address = "2001:DB8:0::1/48"')),
        (("systemd", 'unit = "nginx"'), ("systemd", 'unit = "nginx.service"')),
        (("vm", 'domain = "db"'), ("vm", 'domain = "db"')),
        (("ip", 'address = "192.0.2.1/24"'), ("ocf", 'agent = "heartbeat:IPaddr2"\nparams.ip = "192.0.2.1"')),
    ],
)
def test_two_resources_cannot_claim_one_thing(one, other):
    assert "also belongs to first" in only_mistake(resource(*one, "first") + resource(*other, "second")).message


def test_checks_too_slow_for_the_failure_window_are_warned_of():
    (warning,) = warnings_of(process("a", 'check = { tcp = "h:1", interval = "10m" }'))
    assert "restarted in place for ever" in warning


def test_a_users_text_stays_one_harmless_line():
    assert str(only_mistake('"\\u001b[2J\\n\\u009b" = 1')).isprintable()


def test_settings_may_be_spread_over_files_but_not_repeated():
    first = {"cluster.toml": "[cluster]\njoin_wait = 1"}
    settings = parse(first | {"cluster.d/a.toml": "[cluster]\nstop_grace = 3"}).config.cluster
    assert (settings.join_wait, settings.stop_grace) == (1, 3)
    assert only_mistake(first | {"cluster.d/a.toml": "[cluster]\njoin_wait = 1"}).file == "cluster.d/a.toml"


def test_someone_elses_table_is_passed_over_only_when_asked():
    text = "[sim]\nhosts = []\n[[sim.steps]]\n[[sim.steps]]\ndo = []\n"
    assert parse({"a.toml": text}, ignore=["sim"]).config == Config()
    assert only_mistake(text).key == "sim"


@pytest.mark.parametrize("text", ["\ufeff" + EXAMPLE, EXAMPLE.replace("\n", "\r\n"), EXAMPLE.rstrip()], ids=range(3))
def test_files_as_other_editors_save_them(text, tmp_path):
    (tmp_path / "cluster.toml").write_bytes(text.encode())
    assert parse(read_files(DiskFiles(), str(tmp_path))).config == config_of(text) == config_of(EXAMPLE)


@pytest.mark.parametrize(
    "deep", ["a = " + "[" * 10**5, "a = " + "{a=" * 10**5, "a" + ".a" * 10**5 + "=1"], ids=range(3)
)
def test_deep_nesting_is_refused(deep):
    mistake = only_mistake(f'x = """\n"""\n{deep}')
    assert (mistake.line, mistake.message) == (3, "this is nested more than 32 deep")


def test_brackets_and_dots_in_text_are_not_nesting():
    assert config_of(process("a", f'env.A = "{"[." * 100}"  # {"{." * 100}')).resources


@pytest.mark.parametrize("number", ["9" * 5000, "0x" + "f" * 5000], ids=range(2))
@pytest.mark.parametrize("key", ["priority", "cpu", "memory", "stop_timeout", "env.A", "state"])
def test_huge_numbers(key, number):
    assert len(str(only_mistake(process("a", f"{key} = {number}")))) < 200


def test_only_toml_files_are_read(tmp_path):
    (tmp_path / "cluster.d").mkdir()
    for name in ("b.toml", "a.toml", ".#a.toml", "a.toml~", "a.toml.dpkg-old"):
        (tmp_path / "cluster.d" / name).write_text("")
    assert list(read_files(DiskFiles(), str(tmp_path))) == ["cluster.d/a.toml", "cluster.d/b.toml"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"cluster.toml": b"#\n# caf\xe9"}, "cluster.toml:2: this is not UTF-8"),
        ({"cluster.toml": "a = 1".encode("utf-16")}, "not UTF-8"),
        (
            {"cluster.toml": b"#" * (MAX_BYTES // 2 + 1), "cluster.d/a.toml": b"#" * (MAX_BYTES // 2)},
            "larger than 16MiB",
        ),
        ({f"cluster.d/{n}.toml": b"" for n in range(MAX_FILES + 1)}, "more than 1000 files"),
        ({"cluster.toml/x": b""}, "cannot be read"),
        ({"cluster.d/\udcff.toml": b""}, "rename it"),
    ],
    ids=range(6),
)
def test_files_that_cannot_be_used(files, words, tmp_path):
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidConfig, match=words):
        read_files(DiskFiles(), str(tmp_path))


@pytest.mark.parametrize(
    "name", ["node.toml", "/etc/a.toml", "cluster.d/../node.toml", "cluster.d/a/b.toml", "cluster.toml\n"]
)
def test_names_that_are_not_the_configs(name):
    assert not is_config_file(name)
