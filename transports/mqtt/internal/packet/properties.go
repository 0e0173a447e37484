package packet

// Properties are those of MQTT 5 that the broker acts on. One that is zero is absent.
type Properties struct {
	// These belong to a message.
	UTF8Payload     bool
	MessageExpiry   uint32
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	Alias           uint16
	WillDelay       uint32

	// These belong to a connection.
	SessionExpiry    *uint32
	AuthMethod       string
	NoProblemDetails bool
	ReceiveMaximum   uint16
	MaxAlias         uint16
	MaxPacketBytes   uint32

	SubscriptionIDs []int
	UserProperties  []UserProperty
}

// A UserProperty is one of a list, in which order counts and names may repeat.
type UserProperty struct{ Name, Value string }

const (
	propPayloadFormat   = 0x01
	propMessageExpiry   = 0x02
	propContentType     = 0x03
	propResponseTopic   = 0x08
	propCorrelationData = 0x09
	propSubscriptionID  = 0x0B
	propSessionExpiry   = 0x11
	propAssignedID      = 0x12
	propKeepAlive       = 0x13
	propAuthMethod      = 0x15
	propAuthData        = 0x16
	propProblemDetails  = 0x17
	propWillDelay       = 0x18
	propResponseDetails = 0x19
	propServerReference = 0x1C
	propReason          = 0x1F
	propReceiveMaximum  = 0x21
	propMaxAlias        = 0x22
	propAlias           = 0x23
	propUser            = 0x26
	propMaxPacketBytes  = 0x27
)

// A place is the set of properties that a kind of packet may have, with a bit for each.
type place uint64

const (
	inMessage place = 1<<propUser | 1<<propPayloadFormat | 1<<propMessageExpiry | 1<<propContentType | 1<<propResponseTopic | 1<<propCorrelationData
	inConnect place = 1<<propUser | 1<<propSessionExpiry | 1<<propAuthMethod | 1<<propAuthData | 1<<propProblemDetails |
		1<<propResponseDetails | 1<<propReceiveMaximum | 1<<propMaxAlias | 1<<propMaxPacketBytes
	inWill        place = inMessage | 1<<propWillDelay
	inPublish     place = inMessage | 1<<propAlias | 1<<propSubscriptionID
	inAck         place = 1<<propUser | 1<<propReason
	inSubscribe   place = 1<<propUser | 1<<propSubscriptionID
	inUnsubscribe place = 1 << propUser
	inDisconnect  place = inAck | 1<<propSessionExpiry | 1<<propServerReference
)

func (d *decoder) properties(allowed place) (p Properties) {
	if d.version != V5 {
		return p
	}
	list := decoder{rest: d.take(d.varint())}
	if len(list.rest) > d.maxPropertyBytes {
		d.fail(TooLarge, "the packet's properties have %d bytes and the limit is %d", len(list.rest), d.maxPropertyBytes)
		return p
	}
	var seen place
	for len(list.rest) > 0 {
		id := list.byte()
		bit := place(1) << id
		repeats := id == propUser || id == propSubscriptionID && allowed == inPublish
		if allowed&bit == 0 {
			list.fail(Malformed, "property 0x%02X does not belong in this packet", id)
		} else if seen&bit != 0 && !repeats {
			list.fail(ProtocolError, "property 0x%02X appears twice", id)
		}
		seen |= bit
		list.property(id, &p)
	}
	if seen&(1<<propAuthData|1<<propAuthMethod) == 1<<propAuthData {
		list.fail(ProtocolError, "there is authentication data without a method")
	}
	if d.err == nil && list.err != nil {
		d.rest, d.err = nil, list.err
	}
	return p
}

func (d *decoder) property(id byte, p *Properties) {
	switch id {
	case propPayloadFormat:
		p.UTF8Payload = d.flag(id)
	case propMessageExpiry:
		p.MessageExpiry = d.uint32()
	case propContentType:
		p.ContentType = d.text()
	case propResponseTopic:
		if p.ResponseTopic = d.text(); !ValidTopic(p.ResponseTopic) {
			d.fail(ProtocolError, "the response topic %.200q is empty, or has a wildcard or a control character", p.ResponseTopic)
		}
	case propCorrelationData:
		p.CorrelationData = d.binary()
	case propSubscriptionID:
		p.SubscriptionIDs = append(p.SubscriptionIDs, positive(d, id, d.varint()))
	case propSessionExpiry:
		p.SessionExpiry = new(d.uint32())
	case propAuthMethod:
		p.AuthMethod = d.text()
	case propAuthData:
		d.binary()
	case propProblemDetails:
		p.NoProblemDetails = !d.flag(id)
	case propWillDelay:
		p.WillDelay = d.uint32()
	case propResponseDetails:
		d.flag(id)
	case propServerReference, propReason:
		d.text()
	case propReceiveMaximum:
		p.ReceiveMaximum = positive(d, id, d.uint16())
	case propMaxAlias:
		p.MaxAlias = d.uint16()
	case propAlias:
		if p.Alias = d.uint16(); p.Alias == 0 {
			d.fail(InvalidAlias, "the topic alias is zero")
		}
	case propUser:
		p.UserProperties = append(p.UserProperties, UserProperty{d.text(), d.text()})
	case propMaxPacketBytes:
		p.MaxPacketBytes = positive(d, id, d.uint32())
	}
}

func (d *decoder) flag(id byte) bool {
	value := d.byte()
	if value > 1 {
		d.fail(ProtocolError, "property 0x%02X is %d, not 0 or 1", id, value)
	}
	return value == 1
}

func positive[T int | uint16 | uint32](d *decoder, id byte, value T) T {
	if value == 0 {
		d.fail(ProtocolError, "property 0x%02X is zero", id)
	}
	return value
}

// ParseUserProperties reads back what [AppendUserProperties] has written.
func ParseUserProperties(encoded []byte) ([]UserProperty, error) {
	d := decoder{rest: encoded, version: V5, maxPropertyBytes: len(encoded)}
	return d.properties(1 << propUser).UserProperties, d.err
}
