package telemetry

import (
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// spanLimits are those of the OTEL_*_LIMIT variables. A negative one is no limit.
type spanLimits sdktrace.SpanLimits

func (l *spanLimits) cut(span *tracetest.SpanStub) {
	span.Attributes, span.DroppedAttributes = l.cutAttributes(span.Attributes, l.AttributeCountLimit)
	span.DroppedEvents, span.DroppedLinks = excess(span.Events, l.EventCountLimit), excess(span.Links, l.LinkCountLimit)
	span.Events, span.Links = span.Events[span.DroppedEvents:], span.Links[span.DroppedLinks:]
	for i := range span.Events {
		event := &span.Events[i]
		event.Attributes, event.DroppedAttributeCount = l.cutAttributes(event.Attributes, l.AttributePerEventCountLimit)
	}
}

func (l *spanLimits) cutAttributes(attributes []attribute.KeyValue, most int) (kept []attribute.KeyValue, dropped int) {
	dropped = excess(attributes, most)
	kept = attributes[:len(attributes)-dropped]
	for i := 0; i < len(kept) && l.AttributeValueLengthLimit >= 0; i++ {
		if text := kept[i].Value.AsString(); len(text) > l.AttributeValueLengthLimit {
			kept[i].Value = attribute.StringValue(fmt.Sprintf("%.*s", l.AttributeValueLengthLimit, text))
		}
	}
	return kept, dropped
}

func excess[T any](items []T, limit int) int {
	if limit < 0 {
		return 0
	}
	return max(len(items)-limit, 0)
}
