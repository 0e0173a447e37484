package plugin

import (
	"context"
	"net"
	"os"
	"path/filepath"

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
			ctx, hungUp := context.WithCancel(context.Background())
			go s.serveShortcut(ctx, hungUp, shortcut.New(socket))
		}
	}()
	return path
}

// serveShortcut commits on the goroutine that read the batch, which spares a hand-over. Meanwhile its successor
// is reading, and so sees if the broker gives up.
func (s *storeService) serveShortcut(ctx context.Context, hungUp context.CancelFunc, conn *shortcut.Conn) {
	request := &pb.Batch{}
	if conn.Receive(request) != nil {
		hungUp()
		conn.Close()
		return
	}
	go s.serveShortcut(ctx, hungUp, conn)
	if conn.Send(s.commit(ctx, request)) != nil {
		conn.Close()
	}
}
