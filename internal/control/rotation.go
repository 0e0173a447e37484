package control

import "time"

// UserRotate has no replies. It is a call of its own so that an earlier broker refuses it, and does not end the old password at once.
const UserRotate = Call[Rotation, struct{}]("user passwd --keep-old")

// A Rotation is the request of [UserRotate].
type Rotation struct {
	NewPassword
	KeepOld time.Duration
}
