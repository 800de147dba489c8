"""Stopping the loads below a gate. The scheduler does it, by trigger rules and a setup task's scope."""
