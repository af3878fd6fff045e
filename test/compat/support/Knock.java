import java.io.*;
import java.net.Socket;
import java.security.KeyStore;
import java.security.cert.X509Certificate;
import javax.net.ssl.*;

/** For each HOST:PORT after the key store, prints the ways by which it is let in: "plain", "anonymous" or "key". */
public class Knock {
  public static void main(String[] args) throws Exception {
    char[] password = "changeit".toCharArray();
    KeyManagerFactory keys = KeyManagerFactory.getInstance("SunX509");
    keys.init(KeyStore.getInstance(new File(args[0]), password), password);
    for (int index = 1; index < args.length; index++) {
      String host = args[index].split(":")[0];
      int port = Integer.parseInt(args[index].split(":")[1]);
      System.out.println(
          args[index]
              + (servesPlainHttp(host, port) ? " plain" : "")
              + (shakesHands(host, port, null) ? " anonymous" : "")
              + (shakesHands(host, port, keys.getKeyManagers()) ? " key" : ""));
    }
  }

  static boolean servesPlainHttp(String host, int port) throws IOException {
    try (Socket socket = new Socket(host, port)) {
      socket.setSoTimeout(60_000);
      socket.getOutputStream().write("GET /jobs/ HTTP/1.0\r\nCookie: proxy-user=ana\r\n\r\n".getBytes());
      return new String(socket.getInputStream().readNBytes(12)).matches("HTTP/1.. 200");
    } catch (java.net.SocketException reset) {
      return false;
    }
  }

  /** In TLS 1.2 a handshake ends only once the server has accepted the client. Any server is believed. */
  static boolean shakesHands(String host, int port, KeyManager[] keys) throws Exception {
    TrustManager credulous =
        new X509TrustManager() {
          public void checkClientTrusted(X509Certificate[] chain, String type) {}

          public void checkServerTrusted(X509Certificate[] chain, String type) {}

          public X509Certificate[] getAcceptedIssuers() {
            return new X509Certificate[0];
          }
        };
    SSLContext context = SSLContext.getInstance("TLSv1.2");
    context.init(keys, new TrustManager[] {credulous}, null);
    try (SSLSocket socket = (SSLSocket) context.getSocketFactory().createSocket(host, port)) {
      socket.setSoTimeout(60_000);
      try {
        socket.startHandshake();
        return true;
      } catch (SSLException | java.net.SocketException refusal) {
        return false;
      }
    }
  }
}
