"""Every model, method and call, beside its fastest peer. See docs/scoreboard.md."""
