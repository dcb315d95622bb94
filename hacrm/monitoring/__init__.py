"""What lets the cluster be watched: MQTT, HTTP and a command to run on events. No decision waits for any of it."""
