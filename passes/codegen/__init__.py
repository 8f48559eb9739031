"""From an offload plan to PTX and host IR. Nothing here decides anything."""
