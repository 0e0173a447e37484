package control

import "github.com/graftmq/graftmq/internal/auth"

const (
	// UserAdd has no replies.
	UserAdd = Call[NewUser, struct{}]("user add")
	// UserRemove removes the user of that name, and has no replies.
	UserRemove = Call[string, struct{}]("user remove")
	// UserList replies with each user.
	UserList = Call[struct{}, auth.User]("user list")
)

// A NewUser is the request of [UserAdd].
type NewUser struct {
	User     auth.User
	Password string
	Replace  bool
}
