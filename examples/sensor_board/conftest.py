"""pytest puts this file's folder on `sys.path`, which lets the tests import `board`."""
