package plugin

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"time"

	goplugin "github.com/hashicorp/go-plugin"

	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/shortcut"
)

// offerShortcut takes commits on a socket of their own, and returns its path, or "" if there can be none.
func (s *storeService) offerShortcut() string {
	path := filepath.Join(os.Getenv(goplugin.EnvUnixSocketDir), "commits")
	listener, err := net.Listen("unix", path)
	if err != nil {
		return ""
	}
	go func() {
		defer listener.Close()
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serveShortcut(shortcut.New(socket))
		}
	}()
	return path
}

// serveShortcut reads, commits and answers on one goroutine, which spares waking another thread. Only during a
// slow commit does a second one watch for the broker to give up.
func (s *storeService) serveShortcut(conn *shortcut.Conn) {
	defer conn.Close()
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	watched := make(chan struct{}, 1)
	watch := func() {
		if conn.Await() != nil {
			giveUp()
		}
		watched <- struct{}{}
	}
	for {
		request := &pb.Batch{}
		if conn.Receive(request) != nil {
			return
		}
		slow := time.AfterFunc(100*time.Millisecond, watch)
		response := s.commit(ctx, request)
		watching := !slow.Stop()
		if conn.Send(response) != nil {
			return
		}
		if watching {
			<-watched
		}
	}
}
