"""The pytest plugin and the Python runners of test-envs. PYTEST_DONT_REWRITE

The binary embeds these files under another package name, so they import each other relatively. They run in the
user's environment: only the standard library and pytest may be assumed.
"""
