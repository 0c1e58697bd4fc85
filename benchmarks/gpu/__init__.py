"""Speed and correctness on a GPU. See docs/devices.md."""
