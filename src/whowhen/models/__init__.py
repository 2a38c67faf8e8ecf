"""The networks, their pinned downloads and the runtime that runs them."""
