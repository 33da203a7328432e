"""The threads of each workspace, and which workspaces there are."""
