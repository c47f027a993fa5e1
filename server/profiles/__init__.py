"""Device profiles: a TOML file that gives any driver known limits. See docs/drivers.md."""

from nnhal.server.profiles.profile import Profile
from nnhal.server.profiles.reader import built_in_profiles, load_profile

__all__ = ["Profile", "built_in_profiles", "load_profile"]
