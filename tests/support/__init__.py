"""How pytest finds the GoogleTest cases, and which guests it runs tests in."""
