package wire

import (
	"cmp"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// ErrorToProto keeps err's reason code and its text. A nil err stays nil.
func ErrorToProto(err error) *pb.Error {
	if err == nil {
		return nil
	}
	reason := sdk.ReasonOf(err)
	detail := err.Error()
	if detail == reason.Error() {
		detail = ""
	}
	// The other end puts the reason back in front.
	detail = strings.Replace(detail, reason.Error()+": ", "", 1)
	// Details quote users' input, and most protobuf libraries refuse a whole frame for one string that is not UTF-8.
	return &pb.Error{Reason: int32(reason), Detail: strings.ToValidUTF8(detail, "\uFFFD")}
}

// ErrorFromProto undoes [ErrorToProto].
func ErrorFromProto(p *pb.Error) error {
	if p == nil {
		return nil
	}
	reason := cmp.Or(sdk.Reason(p.Reason), sdk.ReasonUnexpected)
	if p.Detail == "" {
		return reason
	}
	return &sdk.Error{Reason: reason, Detail: p.Detail}
}
