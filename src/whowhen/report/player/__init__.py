"""One HTML page that plays a recording, and lets people correct its speakers.

The page's markup, styles and scripts are the files under `page/`; `scripts/main.js` is where it starts.
"""

from whowhen.report.player.data import player_data
from whowhen.report.player.document import player_page, player_shell
from whowhen.report.player.pages import view_files

__all__ = ["player_data", "player_page", "player_shell", "view_files"]
