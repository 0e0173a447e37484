package format

// The annotations that only a broker gives a message.
const (
	// SenderAnnotation says with whose rights the broker later acts on the message. See package rights.
	SenderAnnotation = "broker.sender"
	// StreamedAnnotation marks the copy for a STREAMQ, which is never streamed again.
	StreamedAnnotation = "broker.streamed"
)
