"""Verdicts on a run, reached without any of the manager's code."""
