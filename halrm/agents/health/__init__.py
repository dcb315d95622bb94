"""Health checks, which a resource of any type may have."""
