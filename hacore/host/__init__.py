"""What a daemon may ask of the machine it runs on."""
