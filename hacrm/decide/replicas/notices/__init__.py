"""OCF notifications: the replicas of a resource are told before and after each operation on any of them.

`scene.py` reads how the replicas stand, `steps.py` says which step is next, and `gates.py` holds orders back.
"""
