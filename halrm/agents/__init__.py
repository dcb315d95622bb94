"""How each type of resource is started, stopped and watched."""
