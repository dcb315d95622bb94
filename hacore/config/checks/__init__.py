"""Checks that go beyond a single value: references, contradictions, sizes, templates, fence agents and timings."""
