package cli

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// serviceUser is the account that the packages create.
const serviceUser = "spillway"

// becomeService makes root give up its rights for those of the service, if stateDir
// is the service's. Otherwise a command would leave files there that the service
// cannot write, and check would pass on certificates that the service cannot read.
func becomeService(stateDir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var dir syscall.Stat_t
	if syscall.Stat(stateDir, &dir) != nil || dir.Uid == 0 {
		return nil
	}
	owner, _ := user.LookupId(strconv.Itoa(int(dir.Uid)))
	if owner == nil || owner.Username != serviceUser {
		return nil
	}

	groups := []int{int(dir.Gid)}
	ids, err := owner.GroupIds()
	for _, id := range ids {
		if gid, err := strconv.Atoi(id); err == nil {
			groups = append(groups, gid)
		}
	}
	if err := errors.Join(err, syscall.Setgroups(groups), syscall.Setgid(int(dir.Gid)), syscall.Setuid(int(dir.Uid))); err != nil {
		return fmt.Errorf("cannot switch to the user %s, who owns %s: %w", serviceUser, stateDir, err)
	}
	return nil
}
