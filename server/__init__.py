"""The HTTP and WebSocket server. `process.serve` runs one replica."""
