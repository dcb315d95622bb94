"""The cluster's state as read from the store, and views derived from it, such as the catalog and the status.

Nothing here decides anything.
"""
