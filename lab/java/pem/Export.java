package pem;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.util.Base64;

/** Splits {@code all.p12} into the files that each side needs. keytool exports no private key. */
public final class Export {
  private static final char[] PASSWORD = "password".toCharArray();

  private Export() {}

  /** Works in the current folder. */
  public static void main(String[] args) throws IOException, GeneralSecurityException {
    KeyStore all = KeyStore.getInstance(new File("all.p12"), PASSWORD);
    pem("ca.pem", "CERTIFICATE", all.getCertificate("ca").getEncoded());
    pem("client.pem", "CERTIFICATE", all.getCertificate("client").getEncoded());
    pem("client.key", "PRIVATE KEY", all.getKey("client", PASSWORD).getEncoded());
    KeyStore.PasswordProtection protection = new KeyStore.PasswordProtection(PASSWORD);
    store("server.p12", all.getEntry("server", protection), protection);
    store("trust.p12", new KeyStore.TrustedCertificateEntry(all.getCertificate("ca")), null);
  }

  private static void pem(String file, String label, byte[] bytes) throws IOException {
    String text = Base64.getMimeEncoder().encodeToString(bytes);
    String format = "-----BEGIN %1$s-----%n%2$s%n-----END %1$s-----%n";
    Files.writeString(Path.of(file), String.format(format, label, text));
  }

  private static void store(String file, KeyStore.Entry entry, KeyStore.PasswordProtection key)
      throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance("PKCS12");
    store.load(null, null);
    store.setEntry("only", entry, key);
    try (OutputStream out = new FileOutputStream(file)) {
      store.store(out, PASSWORD);
    }
  }
}
