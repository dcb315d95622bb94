"""Every way in which a resource's record changes. Each module owns one section, and no other code builds that section.

A transition is a pure function from a section to the next, named for what happened. `Draft` applies it.
"""
