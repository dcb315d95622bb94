"""Lets the cluster be watched through MQTT, HTTP and a command that runs on events. No decision waits for them."""
