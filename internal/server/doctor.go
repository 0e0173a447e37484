package server

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/internal/doctor"
	"github.com/graftmq/graftmq/internal/network/cluster"
)

// examine is for administrators, since its findings name other users' objects and the broker's weak points.
func (s *Server) examine(_ context.Context, who caller, _ struct{}, reply func(doctor.Finding) error) error {
	if err := who.mustBeAdmin("run doctor"); err != nil {
		return err
	}
	return replyEach(reply, doctor.Examine(doctor.Broker{
		Core: who.core, Settings: s.config, Now: time.Now(),
		Listeners: describeListeners(s.addresses), Plugins: s.plugins.Status(), Clusters: &cluster.View{},
	}), nil)
}
