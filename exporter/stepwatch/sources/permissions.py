"""Works out what another user may do with a file, from its mode and its POSIX access control list (ACL).

The kernel answers this only for a process that can become that user, and the daemon is not given that right.
"""

import errno
import os
import struct
import time
from functools import lru_cache

GROUPS_KEPT = 60  # seconds for which a user's groups are remembered, since looking them up may ask a server
# The tags of an ACL's entries, as in linux/posix_acl.h.
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08
_ACL_HEADER, _ACL_ENTRY = 4, "<HHI"  # a version; then a tag, the rights, and a user or group for each entry


def may_access(user: int, descriptor: int, right: int) -> bool:
    """Whether the user has the right, `os.R_OK` or `os.X_OK`, to what the descriptor stands for."""
    status = os.fstat(descriptor)
    if user == status.st_uid:
        return True  # an owner can give themselves any right
    # With an ACL, the mode's group bits are the most that any of its entries grants.
    group_rights, other_rights = status.st_mode >> 3 & 7, status.st_mode & 7
    entries = _acl_of(descriptor) or [(_OWNING_GROUP, group_rights, 0)]
    groups = _groups_of(user, time.monotonic() // GROUPS_KEPT)
    matching = [rights for tag, rights, who in entries if tag == _NAMED_USER and who == user] or [
        rights
        for tag, rights, who in entries
        if (tag == _OWNING_GROUP and status.st_gid in groups) or (tag == _NAMED_GROUP and who in groups)
    ]
    return any(rights & group_rights & right for rights in matching) if matching else bool(other_rights & right)


def _acl_of(descriptor: int) -> list[tuple[int, int, int]]:
    try:
        packed = os.getxattr(f"/proc/self/fd/{descriptor}", "system.posix_acl_access")
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.EOPNOTSUPP):
            return []
        raise
    return list(struct.iter_unpack(_ACL_ENTRY, packed[_ACL_HEADER:]))


@lru_cache(maxsize=256)
def _groups_of(user: int, _period: float) -> list[int]:
    import pwd  # which Windows lacks, and `check` imports this module

    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return []
    return os.getgrouplist(account.pw_name, account.pw_gid)
