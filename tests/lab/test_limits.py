"""Records near the limits of a real etcd."""

import sys

# `hactl` as an older version, which did not look at sizes.
OLDER_HACTL = (
    "import hacore.config.reader as reader; reader.check_sizes = lambda *_: None\n"
    "from hactl.main import main; raise SystemExit(main())"
)


def padded(lab, name, size):
    """A variable may have 128 KiB at most."""
    variables = "".join(f'env.PAD{number} = "{"x" * 10_000}"\n' for number in range(size // 10_000))
    return lab.witness.resource(name) + variables


def test_the_largest_resource_is_recovered_beside_one_that_is_too_large(lab):
    lab = lab()
    config = padded(lab, "large", 890_000)
    lab.start(config)
    host = lab[lab.started("large").node]

    lab.write_config(config + padded(lab, "huge", 1_100_000), "join_wait = 2", hosts=[host])
    assert "resources.huge: the resource takes 1,10" in host.hactl("apply", status=None)
    host.run(sys.executable, "-c", OLDER_HACTL, "apply", "--no-wait")
    lab.until(lambda state: "huge" in state.resources, "the manager to take it up")

    host.power_off()
    lab.started("large", on=lab.others(host))
    huge = lab.status()["resources"]["huge"]
    assert huge["state"] == "error" and "too large for the store" in huge["reason"]
